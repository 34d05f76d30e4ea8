package main

import (
	"bytes"
	"slices"
	"text/template"
)

// The chart has its own background, so it reads the same on light and dark pages.
const chartTemplate = `<svg xmlns="http://www.w3.org/2000/svg" width="900" height="{{.Height}}" viewBox="0 0 900 {{.Height}}" font-family="Helvetica, Arial, sans-serif" font-size="13" fill="#1f2328" role="img">
<title>Time, API requests and peak memory of Windlass and its peers</title>
<rect width="900" height="{{.Height}}" rx="8" fill="#ffffff"/>
{{range .Labels}}<text x="{{.X}}" y="{{.Y}}"{{if .Bold}} font-weight="bold"{{end}}>{{html .Text}}</text>
{{end}}{{range .Bars}}<rect x="{{.X}}" y="{{.Y}}" width="{{.Width}}" height="14" fill="{{.Colour}}"/>
{{if lt .Low .High}}<path d="M{{.Low}} {{.Y}}m0 3v8m0 -4H{{.High}}m0 -4v8" fill="none" stroke="#1f2328"/>
{{end}}{{end}}</svg>
`

type drawing struct {
	Height int
	Labels []label
	Bars   []bar
}

type label struct {
	X, Y int
	Text string
	Bold bool
}

// A bar is as wide as the median, with a whisker from Low to High.
type bar struct {
	X, Y, Width, Low, High int
	Colour                 string
}

// chart draws a row of three panels for each heat, each to its own scale.
func (r Results) chart() ([]byte, error) {
	const margin, firstPanel, panelWidth, longestBar, lineHeight = 16, 130, 256, 190, 20
	panels := []struct {
		title string
		read  func(Sample) float64
	}{{"Time, s", seconds}, {"API requests per object", Sample.perObject}, {"Peak RSS, MiB", peakRSS}}

	var d drawing
	y := 28
	for i, panel := range panels {
		d.Labels = append(d.Labels, label{firstPanel + i*panelWidth, y, panel.title, true})
	}
	for _, h := range r.heats() {
		y += lineHeight + 10
		d.Labels = append(d.Labels, label{margin, y, h.title, true})
		longest := make([]float64, len(panels))
		for _, e := range h.entries {
			for i, panel := range panels {
				longest[i] = slices.Max(append(spreadOf(e.samples, panel.read), longest[i], 1e-9))
			}
		}
		for _, e := range h.entries {
			y += lineHeight
			d.Labels = append(d.Labels, label{margin, y, displayName(e.contestant), false})
			if len(e.samples) == 0 {
				d.Labels = append(d.Labels, label{firstPanel, y, "failed", false})
				continue
			}
			colour := "#afb8c1"
			if e.contestant == windlass {
				colour = "#3b8eea"
			}
			for i, panel := range panels {
				values, x := spreadOf(e.samples, panel.read), firstPanel+i*panelWidth
				length := func(v float64) int { return max(1, int(longestBar*v/longest[i])) }
				b := bar{x, y - 12, length(values.median()), x + length(slices.Min(values)), x + length(slices.Max(values)), colour}
				d.Bars = append(d.Bars, b)
				d.Labels = append(d.Labels, label{b.High + 6, y, number(values.median()), false})
			}
		}
	}
	y += lineHeight + 12
	d.Labels = append(d.Labels, label{margin, y, "Bars are medians and whiskers the range. Shorter is better. Each panel starts at zero and has its own scale.", false})
	d.Height = y + margin

	var svg bytes.Buffer
	err := template.Must(template.New("chart").Parse(chartTemplate)).Execute(&svg, d)
	return svg.Bytes(), err
}
