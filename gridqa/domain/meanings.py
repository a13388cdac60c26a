"""Each quality, reason and method in a sentence, by its stored name."""

QUALITIES = {
    "valid": "the raw value, exactly.",
    "suspect": "the raw value; it is flagged, but the evidence is too weak to change it.",
    "replaced": "an estimate, because the raw value is wrong.",
    "estimated": "an estimate, because there was no raw value, or the source marked it as its own estimate.",
    "missing": "there is no usable raw value, and no honest estimate.",
    "verified": "the raw value, which a person accepted.",
    "edited": "a value that a person set.",
}

REASONS = {
    "too_little_history": "the meter had too little history to judge it by; only rules that need none were applied.",
    "gap": "no reading arrived for this interval.",
    "gap_too_long": "it lies in a gap that is longer than is estimated, or that has no good reading to start from.",
    "source_estimate": "the source marked it as its own estimate. It is kept, and not trained on.",
    "error_code": "it is a number that meters and head-ends use to mean an error.",
    "impossible": "it is far beyond what this meter or its connection can carry.",
    "stuck": "the meter repeated one value for longer than its load ever does.",
    "dropout": "the meter fell to zero, or to a token value, where it normally never does.",
    "scale": "the readings are a power of ten away from the meter's usual ones, or from its nominal voltage.",
    "sign": "it is negative, and this meter does not export, or not for so long.",
    "level_shift": "the meter has moved to a level far from its usual ones, and stays there.",
    "reactive_without_active": "there is reactive power but no active power.",
    "outage": "the supply was off. The zero is true.",
    "voltage_implausible": "no live supply of this nominal voltage reads like this.",
    "voltage_out_of_band": "the voltage is plausible, and outside the allowed band. It is a finding about the network.",
    "spike": "it stands out from its neighbours more than this meter's real peaks do. The score is a probability.",
    "isolated": "the Isolation Forest sets it apart from the fleet's other peaks. This only supports a spike flag.",
    "contextual": "it is far from what this meter does at this time of day and week.",
    "voltage_witness": "the feeder's voltages do not fit this reading.",
    "register_mismatch": "the intervals do not add up to the advance of the meter's register.",
    "low_pass": "the paper's low-pass filter moved it.",
    "override": "a person ruled on it.",
}

METHODS = {
    "neighbours": "from the good readings on either side, and the meter's usual shape between them.",
    "profile": "from the meter's habit at this time of day and week, its recent level and the edges of the gap.",
    "rescaled": "the raw value with the wrong power of ten undone.",
    "sign_flipped": "the raw value with its sign turned round.",
    "voltage_witness": "the value that best explains the feeder's voltages.",
    "register_scaled": "an estimate, scaled so that the intervals add up to the register's advance.",
    "source": "the source's own estimate.",
    "median": "the median of the range that was run, as in the paper.",
    "low_pass": "the low-pass filtered series, as in the paper.",
    "person": "set by a person.",
}
