"""The operators of neural networks: softmax, normalisation, embeddings, losses, attention and recurrence."""

from tshim._core.packages import gather

gather(globals())
