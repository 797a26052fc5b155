"""`bgs classify`: a pretrained detector looks at what moved."""
