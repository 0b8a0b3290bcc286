# An RBF SVM on a correlation-based selection from 94 handcrafted features. Downloads no weights.
mask: given
extract:
  handcrafted: handcrafted
select: [cfs]
train:
  model: svm
