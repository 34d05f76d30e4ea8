package server

import (
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/windlass-cd/windlass/internal/api"
	"github.com/windlass-cd/windlass/internal/report"
)

// latestStatus derives gauges from the status at each scrape, so that a unit
// that is gone, or a state that it has left, leaves no series behind.
type latestStatus struct {
	atomic.Pointer[api.Status]
	units, unit, drift, errors *prometheus.Desc
}

func newLatestStatus() *latestStatus {
	return &latestStatus{
		units:  prometheus.NewDesc("windlass_units", "Units in each state.", []string{"state"}, nil),
		unit:   prometheus.NewDesc("windlass_unit_state", "1 for the state that a unit is in.", []string{"unit", "state"}, nil),
		drift:  prometheus.NewDesc("windlass_drift_open", "Changes made outside git that are left in place.", []string{"outcome"}, nil),
		errors: prometheus.NewDesc("windlass_status_errors", "Errors that belong to no unit, such as an unverified commit or a refused status push.", nil, nil),
	}
}

func (l *latestStatus) Describe(out chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{l.units, l.unit, l.drift, l.errors} {
		out <- desc
	}
}

func (l *latestStatus) Collect(out chan<- prometheus.Metric) {
	s := l.Load()
	if s == nil {
		return
	}
	gauge := func(desc *prometheus.Desc, value int, labels ...string) {
		out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, float64(value), labels...)
	}
	states, drift := map[api.State]int{}, map[api.DriftOutcome]int{}
	for _, u := range s.Units {
		states[u.State]++
		for _, d := range u.Drift {
			drift[d.Outcome]++
		}
	}
	for _, state := range api.States() {
		gauge(l.units, states[state], string(state))
	}
	for _, outcome := range []api.DriftOutcome{api.Reported, api.Fight} {
		gauge(l.drift, drift[outcome], string(outcome))
	}
	for _, id := range report.WorstFirst(s)[:min(len(s.Units), maxUnitSeries)] {
		gauge(l.unit, 1, label(string(id)), string(s.Units[id].State))
	}
	gauge(l.errors, len(s.Errors))
}
