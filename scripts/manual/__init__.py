"""What runs the manual's examples, draws its pictures and builds its site."""
