# The best accuracy for the money: the front of a metric against the cost of a row. It needs data.path.
method: prompt
# population: 12                     # the default; with a budget, generations are then smaller
# generations: 10                    # the default; with a budget, the search runs until that is spent
# objectives: [accuracy, cost]       # the default; also f1, rougeL, length, a rubric's name, or module:function
# constraints: {tokens: {max: 300}}

data:
  # path: tickets.csv                # a file, a folder of train/validation/test files, or a hub id
  limit: {train: 1000, validation: auto, test: auto}    # auto is 300, or a tenth of a smaller budget.calls

# instructions: ["Route the ticket. Reply with the team alone."]    # otherwise one is written from the columns and labels
# messages: [{role: system, file: system.md}, {role: user, file: user.txt}]    # or your own chat, sent as written
# advice: Refunds are billing.                                      # your guidance for the model that writes the changes
# frozen: ["Reply with the team alone."]                            # parts that no operator may change
examples: 8                          # the maximum number of examples in a prompt
racing: true                         # try children on a few rows, and score only the most promising in full
# calibrate: true                    # an offset for each label; the default where an embedded model scores labels

model:
  name: google/flan-t5-small         # with base_url, an endpoint's model, which is then the operator too
  # base_url: https://api.openai.com/v1
  # price: {input: 0.4, output: 1.6} # dollars per million tokens
  # requests_per_minute: 500
  # tokens_per_minute: 200000

# budget: {calls: 10000, usd: 5, minutes: 60}    # hard caps, including the final test
