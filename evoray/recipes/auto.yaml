# The most accurate system for the money: a prompt, retrieved examples, a student, and when to ask which model. It needs data.path.
method: auto
# objectives: [accuracy, cost]       # the default; also calls, f1, a rubric's name, or module:function
# constraints: {calls: {max: 0.25}}  # at most a quarter of the rows reach the model
# agreement: 0.95                    # for rows without answers: keep this share of your prompt's answers

data:
  # path: tickets.csv                # a file, a folder of train/validation/test files, or a hub id
  limit: {train: 4000, validation: auto, test: auto}    # auto is 300, or a tenth of a smaller budget.calls

# instructions: ["Route the ticket. Reply with the team alone."]    # otherwise one is written from the columns and labels
# student: none                      # by default MiniLM with TF-IDF; student.name picks another encoder
retrieved: 8                         # the maximum number of similar train rows that a row is shown
readout: true                        # an embedded model may answer from its hidden state

model:
  name: google/flan-t5-small         # with base_url, an endpoint's model, which is then the operator too
  # base_url: https://api.openai.com/v1
  # price: {input: 0.4, output: 1.6} # dollars per million tokens

# budget: {calls: 10000, usd: 5, minutes: 60}    # hard caps, including the final test
