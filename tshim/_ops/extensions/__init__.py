"""The operators that torchvision and torchaudio ship in C++. They load when one of those packages asks for them."""

from tshim._ops.extensions import alignment, boxes, builds, deformable, filters, image_files, png, regions, transducer
