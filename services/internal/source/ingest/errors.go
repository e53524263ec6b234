package ingest

import (
	"errors"
	"fmt"

	"github.com/tidemark-cdc/tidemark/services/internal/platform/run"
)

// UnreadableError says that the stream cannot pass a place in the log.
type UnreadableError struct{ Cause error }

func (e UnreadableError) Error() string { return e.Cause.Error() }
func (e UnreadableError) Unwrap() error { return e.Cause }

func unreadable(format string, args ...any) error {
	return run.StopError{Cause: UnreadableError{fmt.Errorf(format, args...)}}
}

// damaged marks the error of a parser, or passes nil on.
func damaged(err error) error {
	if err == nil || errors.As(err, new(UnreadableError)) {
		return err
	}
	return unreadable("%w", err)
}
