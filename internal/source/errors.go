package source

import (
	"errors"
	"fmt"
	"slices"

	"github.com/go-sql-driver/mysql"
)

// ErrBusy says that a load's turn did not come within load_wait. It never means "no such row".
var ErrBusy = errors.New("busy: too many loads from MySQL at once; try again, or raise mysql.max_loads or mysql.max_loads_per_second")

// UnusableError says that a cache does not fit the live schema or the user's
// grants. Trying again helps only once one of them has changed.
type UnusableError struct {
	Problem, Fix string
}

func (e *UnusableError) Error() string { return e.Problem + ": " + e.Fix }

// IsUnusable reports whether err is, or wraps, an *UnusableError.
func IsUnusable(err error) bool {
	_, ok := errors.AsType[*UnusableError](err)
	return ok
}

func unusable(fix, problem string, args ...any) error {
	return &UnusableError{Problem: fmt.Sprintf(problem, args...), Fix: fix}
}

// connectError is a failure to connect, which says nothing about the statement that was to be run.
type connectError struct {
	problem string
	cause   error
}

func (e *connectError) Error() string { return e.problem + " (" + e.cause.Error() + ")" }
func (e *connectError) Unwrap() error { return e.cause }

// The server's error numbers.
const (
	codeOutOfMemory            = 1037
	codeOutOfResources         = 1041
	codeDatabaseDenied         = 1044
	codeAccessDenied           = 1045
	codeUnknownDatabase        = 1049
	codeShuttingDown           = 1053
	codeUnknownColumn          = 1054
	codeNameTooLong            = 1059
	codeDuplicate              = 1062
	codeWrongDatabaseName      = 1102
	codeWrongTableName         = 1103
	codeTableDenied            = 1142
	codeColumnDenied           = 1143
	codeNoSuchTable            = 1146
	codeLockWaitTimeout        = 1205
	codeDeadlock               = 1213
	codePrivilegeNeeded        = 1227
	codeMixOfCollations        = 1267
	codeMixOfThreeCollations   = 1270
	codeMixOfManyCollations    = 1271
	codeInterrupted            = 1317
	codeInvalidView            = 1356
	codeTooManyStatements      = 1461
	codeWrongValue             = 1525
	codeNeedsPreparing         = 1615
	codeAccessDeniedNoPassword = 1698
	codeConnectionKilled       = 1927 // MariaDB
	codeStatementTimeout       = 1969 // MariaDB
	codeExecutionTimeout       = 3024
	codeImpossibleConversion   = 3988
	codeIllegalOperandTypes    = 4078 // MariaDB
)

// serverCode returns the number of the error with which the server answered, or 0.
func serverCode(err error) uint16 {
	answer, ok := errors.AsType[*mysql.MySQLError](err)
	if _, connecting := errors.AsType[*connectError](err); !ok || connecting {
		return 0
	}
	return answer.Number
}

// IsRejected reports whether the server answered a statement with an error.
func IsRejected(err error) bool { return serverCode(err) != 0 }

func isDenied(err error) bool {
	switch serverCode(err) {
	case codeDatabaseDenied, codeTableDenied, codeColumnDenied, codePrivilegeNeeded:
		return true
	}
	return false
}

// IsForbidden reports whether the server turned down the user, the password or a privilege.
func IsForbidden(err error) bool {
	answer, ok := errors.AsType[*mysql.MySQLError](err)
	return isDenied(err) || ok && (answer.Number == codeAccessDenied || answer.Number == codeAccessDeniedNoPassword)
}

// IsMissing reports whether a statement named a table that is not there.
func IsMissing(err error) bool {
	switch serverCode(err) {
	case codeUnknownDatabase, codeNoSuchTable, codeNameTooLong, codeWrongDatabaseName, codeWrongTableName:
		return true
	}
	return false
}

// isOutdated reports whether a statement that once fitted its tables no longer does.
func isOutdated(err error) bool {
	switch serverCode(err) {
	case codeUnknownColumn, codeMixOfCollations, codeMixOfThreeCollations, codeMixOfManyCollations,
		codeWrongValue, codeImpossibleConversion, codeIllegalOperandTypes:
		return true
	}
	return IsMissing(err) || isDenied(err)
}

// isPassing reports whether the server failed a statement for its own state, and may run it next time.
func isPassing(err error) bool {
	switch serverCode(err) {
	case codeOutOfMemory, codeOutOfResources, codeShuttingDown, codeLockWaitTimeout, codeDeadlock, codeInterrupted,
		codeTooManyStatements, codeNeedsPreparing, codeConnectionKilled, codeStatementTimeout, codeExecutionTimeout:
		return true
	}
	return false
}

// passingCodes are the errors of a write, besides those of isPassing, that speak of the server or the transaction, not of a row.
var passingCodes = []uint16{
	3, 1015, 1016, 1021, 1026, 1030, 1114, // files, the storage engine, a full disk
	1038, 1040, 1135, 1203, 1206, 1226, 1637, // memory and other resources
	1036, 1209, 1290, 1792, 1836, 1874, // read-only
	1152, 1158, 1159, 1160, 1161, 3169, 4031, // a broken or killed connection
	1020, 1223, 1305, 1412, 1614, // locks, and tables that changed meanwhile
	1180, 1181, 1197, 1598, 1047, 3098, 3100, 3101, // commit, the binlog, and group replication
	1820, 3032, // an expired password, offline mode
}

// IsRefusal reports whether MySQL answered that it will not make a change, so that trying
// again is of no use. A missing grant is no refusal: it holds up every write alike.
func IsRefusal(err error) bool {
	code := serverCode(err)
	return code != 0 && !isDenied(err) && !isPassing(err) && !slices.Contains(passingCodes, code)
}

// IsRace reports whether a statement met a deadlock or a duplicate, as when two transactions insert one row.
func IsRace(err error) bool {
	return serverCode(err) == codeDeadlock || serverCode(err) == codeDuplicate
}

// isOwnFault reports whether a query failed for one key's values or rows, as when a number overflows.
func isOwnFault(err error) bool {
	if _, own := errors.AsType[resultError](err); own {
		return true
	}
	switch code := serverCode(err); code {
	case codeMixOfCollations, codeMixOfThreeCollations, codeMixOfManyCollations, codeWrongValue, codeImpossibleConversion:
		return true
	default:
		return code != 0 && !isPassing(err) && !isOutdated(err) && code != codeInvalidView
	}
}

// withoutValues drops the server's message, which can quote a row's value.
func withoutValues(err error) error {
	if code := serverCode(err); code != 0 {
		return fmt.Errorf("MySQL error %d", code)
	}
	return err
}
