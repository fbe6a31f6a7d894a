-- A sign-in store as release 0.3.0 wrote it. The clients' ids and tokens are in 0.3.0.json.
CREATE TABLE toa_activity (
	id TEXT NOT NULL,
	at DOUBLE NOT NULL,
	resource TEXT NOT NULL,
	subject TEXT NOT NULL,
	grant_id TEXT NOT NULL,
	client_name TEXT NOT NULL,
	tool TEXT NOT NULL,
	title TEXT NOT NULL,
	fields TEXT NOT NULL,
	outcome TEXT NOT NULL,
	method TEXT,
	path TEXT,
	expires_at DOUBLE NOT NULL,
	PRIMARY KEY (id)
);
INSERT INTO "toa_activity" VALUES('8db36fc8cefd8ec70000000000000000',1790000000.0,'https://api.example.com/mcp','ann','415c045c2ca70ecd4115f072a6ae47ee','Helper','refund','Refund','["order"]','confirmed','POST','/refunds',1792592000.0);
INSERT INTO "toa_activity" VALUES('8db36fc8cefd8ec70000000000000001',1790000000.0,'https://api.example.com/mcp','ann','415c045c2ca70ecd4115f072a6ae47ee','Helper','add_photo','Add Photo','["album", "photo"]','ok','POST','/photos',1792592000.0);
CREATE TABLE toa_app_failures (
	grant_id TEXT NOT NULL,
	since DOUBLE NOT NULL,
	expires_at DOUBLE NOT NULL,
	PRIMARY KEY (grant_id)
);
CREATE TABLE toa_approval_details (
	id TEXT NOT NULL,
	grant_id TEXT NOT NULL,
	request_digest TEXT NOT NULL,
	denial_digest TEXT NOT NULL,
	preview TEXT NOT NULL,
	expires_at DOUBLE NOT NULL,
	PRIMARY KEY (id)
);
INSERT INTO "toa_approval_details" VALUES('f1f9a1d2f8d3a23b15fee9b44e0d5e98','415c045c2ca70ecd4115f072a6ae47ee','5300dabcdb4216ca4470cfdc4eed6848ae6963d7316e5169270556325c8959cb','855332b818401fb509b82bc792855064ffde4ac004a7c8ae2d0bf260cfd21446','gAAAAABqsTuA-Qfl7nqIAQ3-nKWjnUOiOx4g0r6nFnVGJn52ZTOg4JR_7HBSdRHFuqL3y95ex6sarafOXByJ7jBl4voDRAxSdAf4C5FCQa2Yja16R_l97sE',1790001200.0);
INSERT INTO "toa_approval_details" VALUES('8382b8f7b350f5a37e77793c4bacb137','415c045c2ca70ecd4115f072a6ae47ee','ca86f202cbe732f0d8be9cd9dc471d77ce28fd29d48571d6a483600065931eb2','90edee038585ea3c2a4e5376d61c87378de22bb51366d03d09227bc108d1efa6','gAAAAABqsTuAS-CJBd1mjtDKD2yayq3sRnGEjMBwil-HGU0jURhNYzcWMXXUUTg5ZQ1Jc_1e61xJuhyY5PfbVuNB4_pxnv96C68jYhRSiAFelc9_1TjjEzo',1790001200.0);
INSERT INTO "toa_approval_details" VALUES('115f49eeee2e3edf361c876ca0e7c626','415c045c2ca70ecd4115f072a6ae47ee','ec0756593b99e0fc3dd6f6b9188ef2fea06d762137f86e124f9f0047f8dbcb37','fd6f672275826bf12b753914feb6cf35a9762e7910321bec150e3da7d6f2e0d1','gAAAAABqsTuA-dXVe9QlVWVb-FhmTW7VRKWiTOT0RLn8a9AC6g4gq-ReJtW9GfLWwAhyzljfPqfbSGBV0C4hHAw8iDZZRTtidFkLDQ-SsJgxMv74A1f69KU',1790001200.0);
INSERT INTO "toa_approval_details" VALUES('58f20d32dd146f6a92874e7f21766bbd','415c045c2ca70ecd4115f072a6ae47ee','61558b7175b4f94c8e7ad7f80c5a901a28795edc061be68adb60c4d890533b0b','351eecce99c8002e7654850ede1de4da3d87e57d3d3162e4fb51182ea3b7e366','gAAAAABqsTuArtVOy5yokL29-56ewX4jtayehSsfFSFyRRkv0ENDrUBz_hKf_qQvR4W6F0uMuTObCLm4vTSFq5MeeheKBohOBLdQVF4jtykIH0v8GvFK8KY',1790001200.0);
CREATE TABLE toa_approvals (
	id TEXT NOT NULL,
	grant_id TEXT NOT NULL,
	digest TEXT NOT NULL,
	question TEXT NOT NULL,
	state TEXT NOT NULL,
	expires_at DOUBLE NOT NULL,
	PRIMARY KEY (id)
);
INSERT INTO "toa_approvals" VALUES('f1f9a1d2f8d3a23b15fee9b44e0d5e98','415c045c2ca70ecd4115f072a6ae47ee','a612954579d79cb906059bd429326d0a339dd77f4216846e12aad187bedb43a8','gAAAAABqsTuAJo5N6nKoWXZ92Xl9cSFnh-Z6C-RYk5l5M4lCghXWEOdlYcDzNLR9PX0kMwRRL4cU__026nAxSgRg3tLvGTA3CFz88_wEFpvbUf3vXfLK3N6uN8X3nmDFaCo4uxot-woF','pending',1790000600.0);
INSERT INTO "toa_approvals" VALUES('8382b8f7b350f5a37e77793c4bacb137','415c045c2ca70ecd4115f072a6ae47ee','fa1d2f802c3674f8fbbeba53fce0aeac15a5c73b9362c183b1d8e6eb485af20f','gAAAAABqsTuAMm14r-dxmrK7skbd88JI7JyoktLzSav6WoXKplFnlPWNQByzeB38Qfi8WS4DCE3oCktrJrhkEorKnp31IheqlGHYJr1ETJ1x6jkKEdh-hKZpiDCJmCx1tsvca_RMiqZ9','allowed',1790000600.0);
INSERT INTO "toa_approvals" VALUES('115f49eeee2e3edf361c876ca0e7c626','415c045c2ca70ecd4115f072a6ae47ee','34144eb4c40612d45edc15526b2910ca56a18982579ded6f6a28fa542ae0572b','gAAAAABqsTuAVFSeVGRRMIJXcKX9w9Rtzx7RmnA9srmxnXvfPk_pBF4UrKdio-PGzzlu3aodAljvzBnQHoh8Zdtow11VctkZTYH2f913FNqnajmOQTMdeRtYl1DYAKUYNLSIneyYXPOd','denied',1790000600.0);
INSERT INTO "toa_approvals" VALUES('58f20d32dd146f6a92874e7f21766bbd','415c045c2ca70ecd4115f072a6ae47ee','a350925ea32d0f9218844917c4d6d970ccfa25b750989ad11e0eee91c2e42ee2','gAAAAABqsTuArLZLZVh1Sn6M_mrSsN3nD-buZgZ2Im56qVfmP09_ALHl3MYUGp7tNviXMskvvevE1834opPAhS3D86WlEDxawgGlnbr_mFZ8elvBDN7rtwVmkR8okx3bvzBasUYCpfG5','used',1790000600.0);
CREATE TABLE toa_attempts (
	id TEXT NOT NULL,
	name TEXT NOT NULL,
	address TEXT NOT NULL,
	is_wrong BOOLEAN NOT NULL,
	expires_at DOUBLE NOT NULL,
	PRIMARY KEY (id)
);
INSERT INTO "toa_attempts" VALUES('dcb3ba44989d6bd733b844fdd22b8adf','e81e','34f158df6678e636b4a286af28e72e36',1,1790000900.0);
CREATE TABLE toa_client_resources (
	client_id TEXT NOT NULL,
	resource TEXT NOT NULL,
	expires_at DOUBLE,
	PRIMARY KEY (client_id, resource)
);
INSERT INTO "toa_client_resources" VALUES('1118db397fc9c8f1927cdf5f8780a1db','https://api.example.com/mcp',NULL);
INSERT INTO "toa_client_resources" VALUES('d23146f7af2e442d8d2d1c2892b04f80','https://api.example.com/mcp',NULL);
INSERT INTO "toa_client_resources" VALUES('a24e296cdd7c7066bdfbb07e62589ea3','https://api.example.com/mcp',1790604800.0);
CREATE TABLE toa_clients (
	number INTEGER NOT NULL,
	id TEXT NOT NULL,
	name TEXT NOT NULL,
	redirect_uris TEXT NOT NULL,
	expires_at DOUBLE,
	PRIMARY KEY (number),
	UNIQUE (id)
);
INSERT INTO "toa_clients" VALUES(1,'1118db397fc9c8f1927cdf5f8780a1db','Helper','https://agent.example/callback',NULL);
INSERT INTO "toa_clients" VALUES(2,'d23146f7af2e442d8d2d1c2892b04f80','Helper','https://agent.example/callback',NULL);
INSERT INTO "toa_clients" VALUES(3,'a24e296cdd7c7066bdfbb07e62589ea3','Helper','https://agent.example/callback',1790604800.0);
CREATE TABLE toa_file_links (
	id TEXT NOT NULL,
	grant_id TEXT NOT NULL,
	state TEXT NOT NULL,
	call TEXT NOT NULL,
	result TEXT NOT NULL,
	expires_at DOUBLE NOT NULL,
	PRIMARY KEY (id)
);
INSERT INTO "toa_file_links" VALUES('a0fe8eca2e87fe80cf5b3e8322598ba0','415c045c2ca70ecd4115f072a6ae47ee','pending','gAAAAABqsTuAc_7CznFE8ugM_L-diVTbyWSJ_WktkUDMOczp19_H0jNNoAcT19uwsOHbimXnt0FOo2ldukGfRi9a5HpOOzkuMiN2tBy5_sv5uG8-3HBqqMclR2AkzX6MmOJXf_6fdf4gsd5hzQsG9p2r7YRcUiSavpWaY7jEvAXq0-CTnPDjqjs4vkcrbv2EdN1jcWnQQFmCthyey_PZox1CF3IvDukm8-UawXY3a94_u9t8O1Ph36XqNCtXviutf-xuerColFpM-YI4yaGWttrknvuEwVZ7TGOZ39bkAA5EUifMf4TqhglLpaj6fNwjH4MJSpCW4gyZjJwSsm1_3zNoN89as0WWQh9mECfJXTgF8Tcb4GmSvL1CMfIrFQdav_oa-P9YRc9H0V3zAjftRC4qfD3Bl5xz_gLPyrB-VlpkcpcnP36H0BCTrApSodU2Mj8EeguLcJSH7q-vMKCkV8aBXc3gp8abQ_3B9SPL5DaOgrwjC3Sp_NaLZLbi8pS5tg6x_Phn_hdXX8UF0p1JAq15eaXAHuPazoVoSiKS9K8hja94i9UzNkQ3Rc7I251R-2y33VGvmxrzk3hWeqMrgrgkU5KArcJ9LAuk-Pv4mrsLZzn3l3zrBjfLYG27dJuAhr2sVwcikv4-8t1w07VI5f_Qa196RFtjUfJiKYh_FOKdMduc31YgOulqmnSDGruiwe20BiDshAm8ZS6eI26r3xqh2arufiTUUY8Qec3xJ5gMpDC-UcyikdEUfFb8IqL05-ofJZJrfY1SBDemIY7i2AnFVE4ZbHfITBjlZLlQfUyL65LkUu6UoS8','',1790000600.0);
INSERT INTO "toa_file_links" VALUES('cfd48879560219f1861104919cdca218','415c045c2ca70ecd4115f072a6ae47ee','done','gAAAAABqsTuAxm_b5GxuBxc_kGjQescNxDT_P5LO-w6zR1fJsaTbs0F9tGFJrQW2PpmHvEn0jdgHtablCKk3eSOKKyO64vvQHhK-K_i0IQO_RrR-ZbDtXriHLLxtcRy6Jq3eGayE9rBr3dbF64ucWYXj9454zu3jYNREb0koPCARskRpZbWG23jJl-2js3W1YNOY0Pkof2pSkrbOCyuGDTzFH7_l4_bkXMvuOO8iUYdkN4FdMfTtfvsKmZFBt-Uecv9nEH0WY_fLt1lfZqOJxN-kQMDatPCa0hNrvrWjpQTJxnsp1AJ-Bbc7ay4ebVWmXsrdJlGsEOTkDMiEFvpgwAOiDIdJ73Z-fQncg7lzgef871s5IZlBDHOAUoTdjgTipSDclttVfWwqpZIByLtdJvgMDTYEaL2x3oha1tpz0UsfwM9DGBuYqlI9CW7r1sCeZHOfIhiTC41hMtvgtYu6QgfJYXIWuJb8J_qKb2P2dxRcnyns1_UZs47y1TMUQJbCXPekuGETPGJ8o0L39OKLEJ0_YPsWnC9ohSxytlJrrDxI8UzPpoOqJbIxj6sumdqdrdh5U_alb6y6TDfxxRcI9QzF5RsA7iK25FSo9vZRcdvy8C-9vEQgBXWcbJdN8U0XXDX3X201gV_CCJKwWyDh8cZTStyZTtctFKLTt12PE0zjKDWz_3aUacbojjB4ng_B0S-N9nixzx1SvY6m1ynIxJqTwlkXnZo_nTJXnYaO4IP5nTUY90JEasmCdTFay5DCwdiJHPEC2JCbrAtrhzx0Mg31cHLTGBn1B2QiTkMM8gb2GNZGWaIiUf8','gAAAAABqsTuAA6k5oyKFQd77GY3Z6TowPF5Ol7diP250gb46ld-AEnj-SHGPf5yBvtsaaanwcXXC4pv_h1xw3A6hVuU7h33sjn3W90NbQFABSCjvYtfh7IVuH5XfZX7b6wIPTjUvP7Fv2I4hF6a2OEosWuayGBBSWZFtB-RIKtzs4ECn12v8AYEftMXFEbQ9DXyTjJgmoXCTMFn2rKX_9xSdQCYhMpMMNg',1790000600.0);
CREATE TABLE toa_grants (
	id TEXT NOT NULL,
	subject TEXT NOT NULL,
	resource TEXT NOT NULL,
	client_id TEXT NOT NULL,
	client_name TEXT NOT NULL,
	redirect_uri TEXT NOT NULL,
	code_challenge TEXT NOT NULL,
	scope TEXT NOT NULL,
	is_verified BOOLEAN NOT NULL,
	auth_time BIGINT NOT NULL,
	created_at DOUBLE NOT NULL,
	ends_at DOUBLE NOT NULL,
	generation INTEGER NOT NULL,
	rotated_at DOUBLE NOT NULL,
	salt TEXT NOT NULL,
	expires_at DOUBLE NOT NULL,
	PRIMARY KEY (id)
);
INSERT INTO "toa_grants" VALUES('415c045c2ca70ecd4115f072a6ae47ee','ann','https://api.example.com/mcp','1118db397fc9c8f1927cdf5f8780a1db','Helper','https://agent.example/callback','d7-g3MLMITgr9MKhBeNlSExkbiWnLALFQBE_4ufV_xs','read write',0,1790000000,1790000000.0,1792592000.0,2,1790000000.0,'1fe3cdae992439f328faa76080a07dc41c2db95036c9211d59c65655ed9ad28b',1792592000.0);
CREATE TABLE toa_last_uses (
	grant_id TEXT NOT NULL,
	at DOUBLE NOT NULL,
	expires_at DOUBLE NOT NULL,
	PRIMARY KEY (grant_id)
);
INSERT INTO "toa_last_uses" VALUES('415c045c2ca70ecd4115f072a6ae47ee',1790000000.0,1792592000.0);
CREATE TABLE toa_nonces (
	hash TEXT NOT NULL,
	expires_at DOUBLE NOT NULL,
	PRIMARY KEY (hash)
);
INSERT INTO "toa_nonces" VALUES('a909fd934526373d6edc27c2d7c2f307403045ecb1c794f22d4508b8744061e4',1790001200.0);
INSERT INTO "toa_nonces" VALUES('c07bfbb4b1dddd0628fd41fe1e231cd9f39607f7c747e800ade9fed5778fc696',1790001200.0);
CREATE TABLE toa_revocations (
	number BIGINT NOT NULL,
	resource TEXT NOT NULL,
	subject TEXT NOT NULL,
	expires_at DOUBLE NOT NULL,
	PRIMARY KEY (number)
);
INSERT INTO "toa_revocations" VALUES(1,'https://api.example.com/mcp','bob',1790003600.0);
CREATE TABLE toa_store (
	format INTEGER NOT NULL,
	revocations BIGINT NOT NULL,
	PRIMARY KEY (format)
);
INSERT INTO "toa_store" VALUES(1,1);
CREATE TABLE toa_tokens (
	hash TEXT NOT NULL,
	grant_id TEXT NOT NULL,
	kind TEXT NOT NULL,
	scope TEXT NOT NULL,
	generation INTEGER NOT NULL,
	issued_at BIGINT NOT NULL,
	expires_at DOUBLE NOT NULL,
	PRIMARY KEY (hash)
);
INSERT INTO "toa_tokens" VALUES('7846c0a74f92cb78ccb311a6ffc08f3c618a9a1dd98ca38da92192ea77dbe541','415c045c2ca70ecd4115f072a6ae47ee','code','',0,1790000000,1792592000.0);
INSERT INTO "toa_tokens" VALUES('b34cfcf36e2b582a42a1d77d68474ee4407a7d8fa98a4f3eae94b522ca8c83dd','415c045c2ca70ecd4115f072a6ae47ee','access','read write',1,1790000000,1790003600.0);
INSERT INTO "toa_tokens" VALUES('d8ceb16f3110f92b0f53ee71634c81e5b12db0234945a993a8f29ee2da58dbaa','415c045c2ca70ecd4115f072a6ae47ee','refresh','',1,1790000000,1792592000.0);
INSERT INTO "toa_tokens" VALUES('5296e7ab0ce43912c773f9ec4bd23aa780a5162fd2ead8ceb986513e77888910','415c045c2ca70ecd4115f072a6ae47ee','access','read write',2,1790000000,1790003600.0);
INSERT INTO "toa_tokens" VALUES('cedc778af1a8437df3da09b6823bacd5af38f0a38fcbc42942f7db005c093ca7','415c045c2ca70ecd4115f072a6ae47ee','refresh','',2,1790000000,1792592000.0);
CREATE INDEX ix_toa_clients_expires_at ON toa_clients (expires_at);
CREATE INDEX ix_toa_grants_expires_at ON toa_grants (expires_at);
CREATE INDEX ix_toa_grants_subject ON toa_grants (subject);
CREATE INDEX ix_toa_tokens_expires_at ON toa_tokens (expires_at);
CREATE INDEX ix_toa_tokens_grant_id ON toa_tokens (grant_id);
CREATE INDEX ix_toa_revocations_expires_at ON toa_revocations (expires_at);
CREATE INDEX ix_toa_approvals_expires_at ON toa_approvals (expires_at);
CREATE INDEX ix_toa_approvals_grant_id ON toa_approvals (grant_id);
CREATE INDEX ix_toa_approval_details_expires_at ON toa_approval_details (expires_at);
CREATE INDEX ix_toa_approval_details_grant_id ON toa_approval_details (grant_id);
CREATE INDEX ix_toa_nonces_expires_at ON toa_nonces (expires_at);
CREATE INDEX ix_toa_client_resources_expires_at ON toa_client_resources (expires_at);
CREATE INDEX ix_toa_app_failures_expires_at ON toa_app_failures (expires_at);
CREATE INDEX ix_toa_last_uses_expires_at ON toa_last_uses (expires_at);
CREATE INDEX ix_toa_activity_expires_at ON toa_activity (expires_at);
CREATE INDEX ix_toa_activity_person ON toa_activity (resource, subject, at, id);
CREATE INDEX ix_toa_activity_resource ON toa_activity (resource, at, id);
CREATE INDEX ix_toa_attempts_expires_at ON toa_attempts (expires_at);
CREATE INDEX ix_toa_attempts_name ON toa_attempts (name);
CREATE INDEX ix_toa_attempts_address ON toa_attempts (address);
CREATE INDEX ix_toa_file_links_expires_at ON toa_file_links (expires_at);
CREATE INDEX ix_toa_file_links_grant_id ON toa_file_links (grant_id);
