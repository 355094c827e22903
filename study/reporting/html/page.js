// Draws each figure from the JSON that follows it, then marks the page as drawn.
(async () => {
  const touch = matchMedia("(hover: none)").matches;
  for (const plot of document.querySelectorAll(".plot")) {
    const { data, layout } = JSON.parse(plot.nextElementSibling.textContent);
    layout.height ??= 320;
    plot.style.height = layout.height + "px";
    // On a phone, a finger that moves over a plot should scroll the page.
    if (touch) layout.dragmode = false;
    await Plotly.newPlot(plot, data, layout, {
      responsive: true,
      displaylogo: false,
      displayModeBar: touch ? false : "hover",
      modeBarButtons: [["toImage", "resetScale2d"]],
    });
  }
  document.body.dataset.drawn = "true";
})();
