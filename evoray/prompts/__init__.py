"""Instructions as genomes: their operators, their scores and the InstOptima method."""
