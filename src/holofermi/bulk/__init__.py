"""Background geometries: closed forms, user-defined functions, tables, and solutions of an action.

The boundary is at z = 0 and the horizon at z = 1. Functions take x = 1 - z as a separate argument,
to avoid cancellation near the horizon. A throat is an AdS2 × R² region.
"""
