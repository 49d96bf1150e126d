"""From stamps in any flux unit to a network's input, the same in training and in scoring."""
