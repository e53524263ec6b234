package run

import (
	"errors"
	"fmt"

	"go.uber.org/zap"
)

// Finding is one thing that a preflight check found wrong.
type Finding struct { //nolint:errname // warnings are findings too
	// Warning is set where the service can run regardless.
	Warning bool `json:"warning"`
	// Problem gives the value found and the value needed.
	Problem string `json:"problem"`
	// Fix is the statement or the step that cures it.
	Fix string `json:"fix"`
}

func (f Finding) Error() string {
	if f.Fix == "" {
		return f.Problem
	}
	return f.Problem + ". Fix: " + f.Fix
}

// Findings collects every problem, so that all can be fixed in one go.
type Findings []Finding

// Fail adds a problem that stops the service.
func (f *Findings) Fail(fix, format string, args ...any) {
	*f = append(*f, Finding{Problem: fmt.Sprintf(format, args...), Fix: fix})
}

// Warn adds a problem that does not.
func (f *Findings) Warn(fix, format string, args ...any) {
	*f = append(*f, Finding{Warning: true, Problem: fmt.Sprintf(format, args...), Fix: fix})
}

// Add adds an error as a problem, unless it is nil.
func (f *Findings) Add(err error) {
	if finding, ok := errors.AsType[Finding](err); ok {
		*f = append(*f, finding)
	} else if err != nil {
		*f = append(*f, Finding{Problem: err.Error()})
	}
}

// LogWarnings logs the findings that are warnings.
func (f Findings) LogWarnings(log *zap.Logger) {
	for _, finding := range f {
		if finding.Warning {
			log.Warn(finding.Problem, zap.String("fix", finding.Fix))
		}
	}
}

// Err returns the findings that are not warnings as one StopError, or nil.
func (f Findings) Err() error {
	var failures []error
	for _, finding := range f {
		if !finding.Warning {
			failures = append(failures, finding)
		}
	}
	if failures == nil {
		return nil
	}
	return StopError{errors.Join(failures...)}
}
