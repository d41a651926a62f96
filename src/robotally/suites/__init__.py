"""Facts about benchmark suites: LIBERO, LIBERO-Plus and PhAIL."""
