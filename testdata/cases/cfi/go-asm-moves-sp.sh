#!/bin/sh
# A Go assembly function declares no frame and lowers SP by hand around a call, so its FDE is wrong there.
# expect: cfi-wrong-at-call in main.victim.abi0
# needs: go
cat > go.mod <<'EOF'
module demo
go 1.19
EOF
cat > main.go <<'EOF'
package main

func victim()
func trap()

//go:noinline
func outer() { victim() }

func main() { outer() }
EOF
if [ "$BAD" = 1 ]; then DOWN='SUBQ $32, SP' UP='ADDQ $32, SP'; else DOWN='ADJSP $32' UP='ADJSP $-32'; fi
cat > v_amd64.s <<EOF
#include "textflag.h"
TEXT ·trap(SB),NOSPLIT,\$0-0
	UD2
	RET
TEXT ·victim(SB),NOSPLIT,\$0-0
	$DOWN
	MOVQ \$0, 0(SP)
	CALL ·trap(SB)
	$UP
	RET
EOF
CGO_ENABLED=0 GOFLAGS= GOPROXY=off GOCACHE=$PWD/../cache go build -o out .
