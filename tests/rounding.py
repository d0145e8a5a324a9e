"""A figure that was worked out on another processor can differ in its last bits."""

import json


def rounded(record):
    return json.loads(record.model_dump_json(), parse_float=lambda number: round(float(number), 9))
