"""Sizes past which input is refused, each well above what real corpora need. docs/limits.md lists them."""

LIST_ROWS = 200_000_000
LINE_BYTES = 1_000_000
LIST_COLUMNS = 1_000
HDF5_BYTES = 8_000_000_000
RECORDING_HOURS = 12
RECORDING_SAMPLES = 2**32  # over all channels
SAMPLE_RATES = (1_000, 768_000)
AUDIO_CHANNELS = 256
COMPONENTS = 16_384
EXPANSION_VALUES = 1_000_000
SWEEP_POINTS = 1_000
