"""The analysis of ARPES cuts. `run` is the entry point, and calls the subpackages in this order.

    io           files and arrays → labelled cuts
    calibration  invalid pixels, the Fermi level, momenta and noise
    model        the image as a dataset: bands, background, analyser and weights
    analysis     the stages of `analysis.pipeline`, and then the estimates and the verdict
    simulation   cuts with a known truth; it shares no code with `model`

Terms that the modules share:

    cut       one image of intensity against energy and k (or angle); several make a series
    panel     one side of Γ of one cut
    slit      the axis along the analyser's slit; once calibrated, each column's k at E_F
    ridge     a straight-line estimate of a band near E_F, from which the fit starts
    law       a model of the electrons' Σ'', such as a power law or a black hole
    feature   an optional part of the model, such as a gap or a further band
    block     a named group of parameters with its prior; in `noise`, a patch of pixels
    score     -2 ln(evidence), that is χ² plus an Occam penalty; lower is better
    lead      a difference of scores in favour of one fit; a lag is the same against it
    misfit    the reduced χ² of residuals averaged over patches of pixels; 1 for noise alone
"""
