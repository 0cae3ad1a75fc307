# `system`: checking runs the project's code, so it needs the project's own torch and triton.
- id: maskwright
  name: maskwright
  description: Prove the memory accesses of Triton kernels in bounds
  entry: maskwright check
  language: system
  types: [python]
  require_serial: true
