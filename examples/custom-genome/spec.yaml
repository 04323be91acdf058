# Evolves the delivery route of route.py. Run it from this folder.
method: custom
problem: route:Route
variation: ["route:shuffled", "route:reverse_stretch", "route:splice"]
population: 24
generations: 20
