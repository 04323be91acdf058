# Any text or code against your own function. It needs evaluate, and start or parts.
method: text
# start: solve.py                    # one text, or several as parts: {code: solve.py, config: settings.json}
# evaluate: checks:score             # a function of the text, and of an example if there are any
# goal: Sort records by date, as fast as possible.
# objectives: {correct: max, seconds: min}       # by default the function's score, maximised
# data: {path: cases.jsonl}          # examples
# timeout: 60                        # seconds for one evaluation

# operator:
#   name: gpt-4.1-mini
#   base_url: https://api.openai.com/v1

# budget: {calls: 500, minutes: 60}  # hard caps; an evaluation counts as a call
