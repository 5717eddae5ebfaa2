"""The HTML report. These modules turn answers into the page's data, and assets/script/ draws it."""
