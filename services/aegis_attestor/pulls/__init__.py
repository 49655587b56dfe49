"""From an attested patch to a pull request. Only `forge` imports the GitHub client."""
