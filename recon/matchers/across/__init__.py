"""What only several scopes together show. It reaches each scope as marks, an input of its clearing."""
