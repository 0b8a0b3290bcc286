# Feature maps of VGG16, ResNet50 and EfficientNetB3, reduced, under a stack of tree ensembles.
mask: given
transform:
  masked: {method: whole, size: 224, masked: true}
extract:
  vgg16: {method: backbone, name: vgg16.tv_in1k, views: [masked], flatten: true}
  resnet50: {method: backbone, name: resnet50.a1_in1k, views: [masked], flatten: true}
  efficientnet: {method: backbone, name: efficientnet_b3.ra2_in1k, views: [masked], flatten: true}
select: [joint-pca, rfe, pls-da]
train:
  model: stack
  resample: smote
