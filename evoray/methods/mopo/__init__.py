"""MOPO (Menchaca Resendiz and Klinger, 2025): prompts that generate text, judged by several objectives."""
