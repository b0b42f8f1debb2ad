// For a form that came back refused. Replacing its entry in the history makes Back open the page afresh, where the
// browser would otherwise show an error and offer to send the form again.
history.replaceState(history.state, "", location.href);
