# MOPO (Menchaca Resendiz and Klinger, 2025): prompts for texts that express an emotion in three domains.
method: mopo
population: 10
generations: 10
# offspring: 200                     # children per generation: by default twice the population; the paper has no cap
variation: [sentence, combine, word] # leave one out for the paper's ablations

conditions: [anger, disgust, fear, joy, sadness]
placeholder: <emotion>
instructions:
  - Write a sentence that shows <emotion>.
  - "Continue this sentence: I was full of <emotion> when"
  - Give an example of someone who feels <emotion>.
  - Write a short message from a person who is overcome by <emotion>.
  - Describe an event that causes <emotion>.
  - Write a news headline that would stir <emotion> in its readers.
  - Write a social media post that conveys <emotion>.
  - What might a person say in a moment of <emotion>?
  - Tell a personal memory of <emotion> in one sentence.
  - Express <emotion> in a few words.
texts: 9                             # for each prompt and condition; the paper has 5
racing: true                         # all children get 1 of those, a third get 3, and a ninth all; the paper has none
bleu: 0.2                            # a text that is closer than this to its prompt is dropped

# Each is a text classifier, or a labelled data set from which one is trained. These three are small and model-written.
classifiers:
  reports: {data: recipe:feelings/reports, model: sentence-transformers/all-mpnet-base-v2}
  posts: {data: recipe:feelings/posts, model: sentence-transformers/all-mpnet-base-v2}
  headlines: {data: recipe:feelings/headlines, model: sentence-transformers/all-mpnet-base-v2}
# objectives: [reports]              # optimise for one, and only measure the others
# objectives: [masked, unnamed]      # convey the emotion without the words below

# The test texts are classified once more without these words, to show how much of a score comes from naming the emotion.
masked_words:
  anger: [anger*, angr*, rage*, raging, enrag*, outrag*, fury, furious*, mad, irate, annoy*, irritat*, frustrat*]
  disgust: [disgust*, revolt*, revuls*, repuls*, repugn*, gross, sicken*, nause*, loath*]
  fear: [fear*, afraid, scare*, scary, terror, terrif*, fright*, dread*, panic*, anxi*]
  joy: [joy*, overjoy*, happy, happi*, glad*, delight*, elat*, ecsta*, cheer*, thrill*, bliss*]
  sadness: [sad, sadly, sadde*, sorrow*, unhapp*, grief, griev*, depress*, heartbr*, melanchol*, miser*, despair*]

model:
  name: HuggingFaceTB/SmolLM2-360M-Instruct    # with base_url, an endpoint's model, which is then the operator too
  temperature: 1.0
quality: 0                           # test texts of each member for the judge to rate; see docs/methods/mopo.md
