import sys

from llm_explainer.cli.main import main

sys.exit(main())
