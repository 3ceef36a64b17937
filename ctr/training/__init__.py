"""Online training: learning a batch, holding the lease, publishing the model, and the loop over a source."""
