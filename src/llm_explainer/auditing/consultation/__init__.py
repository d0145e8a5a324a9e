"""How an LLM proposes rules: it sees the survey, runs experiments, and submits what it has generalised."""
