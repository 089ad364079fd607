"""The local web page of `vslot review`. Its browser code is in static/."""
