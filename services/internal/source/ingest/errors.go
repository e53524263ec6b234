package ingest

import (
	"errors"
	"fmt"

	"github.com/tidemark-cdc/tidemark/services/internal/platform/run"
	"github.com/tidemark-cdc/tidemark/services/internal/source/binlog"
)

// Obstacle is what stands in a stream's way, and so decides the ways on.
type Obstacle uint8

// The kinds of obstacle.
const (
	// BadTransaction is one transaction that cannot be published.
	BadTransaction Obstacle = iota
	// LostLog is a log that is missing or damaged, of which there may be a copy.
	LostLog
	// OtherServer is a server on which the stream cannot carry on whole.
	OtherServer
)

// UnreadableError says that the stream cannot pass a place in the log.
type UnreadableError struct {
	Cause    error
	Obstacle Obstacle
	// Gap names the obstacle for Config.AcceptGaps. It is empty if that cannot help.
	Gap string
}

func (e UnreadableError) Error() string { return e.Cause.Error() }
func (e UnreadableError) Unwrap() error { return e.Cause }

func (o Obstacle) stopf(format string, args ...any) error {
	return run.StopError{Cause: UnreadableError{Cause: fmt.Errorf(format, args...), Obstacle: o}}
}

func unreadable(format string, args ...any) error { return BadTransaction.stopf(format, args...) }
func lost(format string, args ...any) error       { return LostLog.stopf(format, args...) }

func isUnreadable(err error) bool { return errors.As(err, new(UnreadableError)) }

// damaged marks the error of a parser, or passes nil on.
func damaged(err error) error {
	if err == nil || isUnreadable(err) {
		return err
	}
	return lost("%w", err)
}

// checked marks a log's error if the log is at fault, and not the way to it.
func checked(err error) error {
	if errors.As(err, new(binlog.DamageError)) {
		return damaged(err)
	}
	return err
}

// stoppedAfter gives an UnreadableError the last place that the stream could reach.
func stoppedAfter(place binlog.Place, err error) error {
	if cause, ok := errors.AsType[UnreadableError](err); ok && cause.Gap == "" {
		return UnreadableError{Cause: err, Obstacle: cause.Obstacle, Gap: cause.Obstacle.gapAfter(place)}
	}
	return err
}

// gapAfter names a gap. It includes the file's age, as names and offsets repeat,
// and ends in + if it may be longer than one transaction.
func (o Obstacle) gapAfter(p binlog.Place) string {
	name := fmt.Sprintf("%s@%d", p.Position, p.Created)
	if o != BadTransaction {
		name += "+"
	}
	return name
}
