"""Model selection, estimates and the verdict for calibrated cuts."""
