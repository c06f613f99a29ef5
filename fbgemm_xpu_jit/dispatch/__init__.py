"""From a library to operators in torch's dispatcher."""
