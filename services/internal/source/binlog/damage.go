package binlog

import (
	"errors"
	"fmt"
	"io"
)

var (
	// ErrNotBinlog matches the error for a file that is something else.
	ErrNotBinlog = errors.New("not a binary log")
	// ErrEncrypted matches the error for a file that only its server can read.
	ErrEncrypted = errors.New("encrypted")
	// ErrCut matches the DamageError for a file that ends too soon.
	ErrCut = errors.New("the file is cut short")
)

// DamageError says that the log itself is at fault, and not the connection or the disk.
type DamageError struct {
	Cause error
	// File and Offset say where the damaged event begins. A Dump leaves them to its caller.
	File   string
	Offset uint64
}

func (e DamageError) Error() string {
	if e.File == "" {
		return e.Cause.Error()
	}
	return fmt.Sprintf("%s is damaged at offset %d: %v", e.File, e.Offset, e.Cause)
}

func (e DamageError) Unwrap() error { return e.Cause }

func damagef(format string, args ...any) error {
	return DamageError{Cause: fmt.Errorf(format, args...)}
}

// BreakError is the cause of a DamageError where a server passes from one file
// to another that does not follow it.
type BreakError struct{ Next string }

func (e BreakError) Error() string {
	return fmt.Sprintf("the server continues with %s, which does not follow this file: files were removed, or their numbers reused", e.Next)
}

func endedEarly(err error) bool { return errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) }

// inflating describes a failure to decompress. It hides io.EOF, which a caller
// could take for the end of a file.
func inflating(what string, err error) error {
	if endedEarly(err) {
		err = errTruncated
	}
	return fmt.Errorf("a compressed %s: %w", what, err)
}
