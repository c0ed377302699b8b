//go:build !linux

package testserver

import "syscall"

// Only Linux can tie a child's life to its parent's, or show the state of each thread.

func dieWithParent() *syscall.SysProcAttr { return nil }

func suspended(int) error { return nil }
