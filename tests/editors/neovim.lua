-- Plays a user in Neovim, and prints as JSON what they saw: neovim.lua CONFIG FILE ANSWER
local config, file, answer = unpack(arg)
local seen = { questions = 0 }

local function await(what, find)
  local found
  local function look()
    found = find()
    return found and true or false
  end
  assert(vim.wait(120000, look, 20), "never saw " .. what)
  return found
end

local function pick(items, wanted)
  for index, item in ipairs(items) do
    if wanted(item) then return item, index end
  end
end

vim.ui.select = function(items, options, choose)
  if options.kind == "codeaction" then
    return choose(pick(items, function(item) return item.action.isPreferred end))
  end
  seen.questions = seen.questions + 1
  choose(pick(items, function(item) return item.title == answer end))
end

local function errors()
  return vim.diagnostic.get(0, { severity = vim.diagnostic.severity.ERROR })
end

local function hints()
  return vim.tbl_map(function(hint) return hint.inlay_hint.label end, vim.lsp.inlay_hint.get({ bufnr = 0 }))
end

local function lens()
  local params = { textDocument = vim.lsp.util.make_text_document_params() }
  local _, reply = next(vim.lsp.buf_request_sync(0, "textDocument/codeLens", params, 60000))
  return reply.result[1].command.title
end

local function hover(line, column)
  vim.api.nvim_win_set_cursor(0, { line, column })
  vim.lsp.buf.hover()
  local window = await("a hover", function() return vim.b.lsp_floating_preview end)
  return table.concat(vim.api.nvim_buf_get_lines(vim.api.nvim_win_get_buf(window), 0, -1, true), "\n")
end

local function trusted()
  local fault = await("a diagnostic", function() return errors()[1] end)
  seen.message = fault.message
  seen.underlined = vim.api.nvim_buf_get_text(0, fault.lnum, fault.col, fault.end_lnum, fault.end_col, {})[1]
  seen.hints = await("hints", function() return #hints() == 2 and hints() end)
  seen.hover = hover(fault.lnum + 2, 6)
  vim.api.nvim_win_set_cursor(0, { fault.lnum + 1, fault.col })
  await("the fix", function()
    vim.lsp.buf.code_action()
    return vim.wait(3000, function() return vim.bo.modified end)
  end)
  vim.cmd("silent write")
  -- The edit alone takes the squiggle away; only a new check says "in bounds" on that line.
  seen.hints_after_save = await("new hints", function()
    return #hints() == 2 and vim.startswith(hints()[1], "in bounds") and hints()
  end)
  seen.errors_after_save = #errors()
end

local function untrusted()
  await("the question", function() return seen.questions > 0 end)
  vim.cmd("silent write")
  lens() -- by its answer, the server has handled the save
  seen.lens = lens()
  seen.diagnostics = #vim.diagnostic.get(0)
  local server = vim.api.nvim_get_proc_children(vim.fn.getpid())[1]
  seen.started_by_server = #vim.api.nvim_get_proc_children(server)
end

dofile(config)
vim.cmd("silent edit " .. vim.fn.fnameescape(file))
if answer == "Trust" then trusted() else untrusted() end
io.stdout:write(vim.json.encode(seen))
