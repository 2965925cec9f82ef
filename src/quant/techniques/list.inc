// Every technique, by the name of its TechniqueInfo, in the order in which they are applied.
PTEC_TECHNIQUE(equalization)
PTEC_TECHNIQUE(smoothing)
PTEC_TECHNIQUE(rotation)
PTEC_TECHNIQUE(bias_correction)
PTEC_TECHNIQUE(gptq)
