"""Tables, figures and the HTML page, drawn from finished results."""
