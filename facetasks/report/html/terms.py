"""The words that a report uses, for a reader who has not seen the manual."""

TERMS = {
    "configuration": "One choice of the settings that are searched.",
    "fold": "One split of the data into faces to train on and faces to score on, such as one person held out.",
    "fit": "One training run: one configuration, on one fold, with one random seed.",
    "score": "The mean error on the held-out faces, after the last epoch. Lower is better.",
    "NME": "Normalised mean error: the mean distance to the true landmarks, over that between the eyes.",
    "baseline": "The score of giving the same answer for every image. A model near it has learnt nothing.",
    "race": "Giving further fits only to the configurations that may still win. The others are dropped.",
    "screening fit": "A fit that holds out a third of the folds at once, for a first look at a configuration.",
    "control": "A configuration that gets every fit, whatever its scores.",
    "estimated, ~": "A score of a configuration that lacks some fits, adjusted for how hard its folds are.",
    "collapsed, !": "A network that ignores the image: its answers score as well on the wrong faces.",
    "tie": "A rival that is known to be within a few percent of the winner.",
    "undecided": "A rival with too few fits to tell whether it is worse or ties.",
    "sealed": "People who are kept out of the whole search, and scored once with the winner.",
}
