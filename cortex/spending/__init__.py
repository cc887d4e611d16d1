"""Where the money goes: the causes of a request's bill, sums of them, and the advice that they support."""
