# A small network on pixels and shape features together. Downloads no weights.
mask: given
augment: [flip]
transform:
  lesion: {method: crop, scale: 1.5, size: 48}
extract:
  shape: shape-contrast
train:
  model: {method: tiny-net, view: lesion}
