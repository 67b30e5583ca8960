"""The skip-thoughts GRU: dropout for each gate, over sequences packed without their pads."""
