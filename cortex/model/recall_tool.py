"""How a model asks for a recall: by the one fixed tool, or by a line of text where it has no tools."""

from cortex.model.prompt import Tool

RECALL_LINE = "RECALL:"
RECALL_TOOL = Tool(
    name="recall_context",
    description="Get this conversation's archived text by id or query.",
    schema={
        "type": "object",
        "properties": {
            "id": {"type": "string"},
            "query": {"type": "string"},
            "start_line": {"type": "integer"},
            "end_line": {"type": "integer"},
        },
    },
)
