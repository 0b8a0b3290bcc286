"""What a study is made of: its params, recipes, stored formats and cache."""
