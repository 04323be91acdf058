"""The prompt part of a genome: its texts and examples, their structure, and how they are sent to a model."""
