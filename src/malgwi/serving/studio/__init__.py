"""`malgwi studio`: a local web application to test phrases, record, train and evaluate."""
