"""Files that pass between the user and the app, while the model gets only a link. They need sign-in."""
