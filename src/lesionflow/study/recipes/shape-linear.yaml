# Logistic regression on twelve shape and contrast features. Downloads no weights.
mask: given
extract:
  shape: shape-contrast
train:
  model: late-fusion
