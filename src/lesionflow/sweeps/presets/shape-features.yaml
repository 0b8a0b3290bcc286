# shape-svm on its whole pool of features, and on four families one at a time.
recipe: shape-svm
grid:
  features:
    all: {}
    sgld: {extract.handcrafted.families: [sgld]}
    depth-to-width: {extract.handcrafted.families: [depth_to_width]}
    depressions: {extract.handcrafted.families: [depressions]}
    orientation: {extract.handcrafted.families: [orientation]}
set:
  merge.splits.folds: 10
